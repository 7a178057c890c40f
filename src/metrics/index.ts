export { exportToOpenTelemetry, type OpenTelemetryMeter } from './open-telemetry.js';
export { exportToPrometheus, type PrometheusRegistry } from './prometheus.js';
export type { MetricsOptions } from './reader.js';
