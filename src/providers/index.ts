export { BroadcastError, NoProviderError } from './errors.js';
export { PhiDetector, type PhiDetectorOptions } from './phi-detector.js';
export { ProviderPool } from './provider-pool.js';
export type {
  BroadcastOptions,
  PassedOver,
  PoolCallOptions,
  Provider,
  ProviderContext,
  ProviderPoolOptions,
  ProviderSettings,
  ProviderState,
  ProviderStatus,
  ProviderWork,
} from './types.js';
