import { repeatableRandom, type Request } from './request.js';

interface Moment {
  /** The rate, as a multiple of the base rate. */
  readonly load: number;
  readonly isFailing?: boolean;
}

/** Each shape's traffic at a point from 0 to 1 of the run. */
const SHAPES = {
  steady: () => ({ load: 1 }),
  spike: (at) => ({ load: at >= 0.45 && at < 0.55 ? 10 : 1 }),
  ramp: (at) => ({ load: 4 * at }),
  failing: (at) => ({ load: 1, isFailing: at >= 1 / 3 && at < 2 / 3 }),
} satisfies Record<string, (at: number) => Moment>;

export type ShapeName = keyof typeof SHAPES;
export const SHAPE_NAMES = Object.keys(SHAPES) as ShapeName[];

export interface ShapeOptions {
  readonly resources: readonly string[];
  /** The base rate of each resource, in calls a second. */
  readonly rate: number;
  readonly seconds: number;
  readonly durationMs: number;
  readonly onProgress: (share: number) => void;
}

/** A failing dependency is mostly a slow one too. */
const FAILING_SLOWDOWN = 50;
const CLIENTS = Array.from({ length: 50 }, (_, index) => `192.0.2.${index + 1}`);
const BATCH_SIZE = 10_000;

/** Made-up traffic with even gaps, from time 0. A few of its clients send most of it, as real ones do. */
export function* shapedTraffic(shape: ShapeName, options: ShapeOptions): Generator<Request[]> {
  const { resources, rate, seconds, durationMs, onProgress } = options;
  const random = repeatableRandom();
  let batch: Request[] = [];
  let owed = 0;
  for (let second = 0; second < seconds; second++) {
    const { load, isFailing = false }: Moment = SHAPES[shape]((second + 0.5) / seconds);
    owed += rate * load;
    const calls = Math.round(owed);
    owed -= calls;
    for (let call = 0; call < calls * resources.length; call++) {
      batch.push({
        time: second * 1000 + (call * 1000) / (calls * resources.length),
        isWholeSecond: false,
        resource: resources[call % resources.length]!,
        client: CLIENTS[Math.floor(random() ** 3 * CLIENTS.length)],
        durationMs: isFailing ? durationMs * FAILING_SLOWDOWN : durationMs,
        failed: isFailing,
      });
      if (batch.length < BATCH_SIZE) continue;
      yield batch;
      batch = [];
      onProgress(second / seconds);
    }
  }
  yield batch;
}
