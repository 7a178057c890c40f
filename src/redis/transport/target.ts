import { Redis, type Cluster, type RedisOptions } from 'ioredis';

/** Where Redis is: a `redis://` or `rediss://` URL, ioredis options, or an ioredis client to copy the settings of. */
export type RedisTarget = string | URL | RedisOptions | Redis | Cluster;

export type Client = Redis | Cluster;

const SENTINEL_TIMEOUT_MS = 1000;

/** Left to itself, ioredis queues, resends and retries for over a minute. Deadlines and reconnection are ours. */
const NODE_SETTINGS = {
  lazyConnect: true,
  enableOfflineQueue: false,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  retryStrategy: null,
  reconnectOnError: null,
  sentinelRetryStrategy: () => null,
  sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
  failoverDetector: false,
  role: 'master',
  maintNotifications: 'disabled',
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  disableClientInfo: true,
  protocol: 2,
  replyMapping: 'legacy',
  stringNumbers: false,
  monitor: false,
  keyPrefix: '',
} as const satisfies RedisOptions;

export function isCluster(client: Client): client is Cluster {
  return client.isCluster;
}

/** Makes clients for one Redis, and keeps its passwords out of sight. */
export class Target {
  readonly keyPrefix: string;
  /** True for Redis Cluster, where one script may use the keys of only one hash slot. */
  readonly sharded: boolean;
  readonly #template: Client;
  readonly #options: RedisOptions;
  #turn = 0;
  #watchTurn = 0;

  constructor(redis: RedisTarget) {
    const template = templateOf(redis);
    this.#template = template;
    this.#options = isCluster(template) ? (template.options.redisOptions ?? {}) : template.options;
    this.keyPrefix = template.options.keyPrefix ?? '';
    this.sharded = template.isCluster;
    if (this.sharded && /^[^{]*\{\}/.test(this.keyPrefix)) {
      throw new TypeError('keyPrefix must not hold {}, which makes Redis Cluster ignore every hash tag after it');
    }
  }

  /** A client that is not connected yet, and will not reconnect. */
  createClient(): Client {
    const template = this.#template;
    if (!isCluster(template)) {
      if (!this.#options.sentinels) return template.duplicate(NODE_SETTINGS);
      return template.duplicate({
        ...NODE_SETTINGS,
        sentinels: this.#sentinels(this.#turn++),
        connectTimeout: SENTINEL_TIMEOUT_MS,
      });
    }
    return template.duplicate([], {
      lazyConnect: true,
      // Nodes connect on first use, and without this queue a command sent meanwhile fails.
      enableOfflineQueue: true,
      enableAutoPipelining: false,
      clusterRetryStrategy: null,
      clusterNodeRetryStrategy: null,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      slotsRefreshInterval: undefined,
      shardedSubscribers: false,
      scaleReads: 'master',
      keyPrefix: '',
      redisOptions: { ...this.#options, ...NODE_SETTINGS },
    });
  }

  /** The name of the master under Redis Sentinel, if that is the topology. */
  get masterName(): string | undefined {
    return this.#options.sentinels ? this.#options.name : undefined;
  }

  /** As `createClient`, for one of the sentinels. */
  createSentinelClient(): Redis {
    const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls, family } = this.#options;
    const { host = 'localhost', port = 26_379 } = this.#sentinels(this.#watchTurn++)[0] ?? {};
    return new Redis({ ...NODE_SETTINGS, host, port, family, username, password, tls });
  }

  /** The message of an error from ioredis. The error itself is never passed on: it can hold an AUTH command. */
  describe(error: unknown): string {
    const { message, code, lastNodeError } = error as { message?: string; code?: string; lastNodeError?: unknown };
    if (lastNodeError) return this.describe(lastNodeError);
    let text = message || code || 'the connection failed';
    for (const password of [this.#options.password, this.#options.sentinelPassword]) {
      if (password) text = text.replaceAll(password, '***');
    }
    return text;
  }

  /** Each attempt starts at another sentinel, so that a silent one cannot use up all of them. */
  #sentinels(turn: number): NonNullable<RedisOptions['sentinels']> {
    const sentinels = this.#options.sentinels ?? [];
    const first = turn % sentinels.length;
    return [...sentinels.slice(first), ...sentinels.slice(0, first)];
  }
}

/** A client with the target's settings. Its TypeError never quotes the value, which may hold a password. */
export function templateOf(redis: RedisTarget): Client {
  if (typeof redis === 'string') return templateOfUrl(redis);
  // A URL object has a host and a port, but spreads to nothing, which ioredis would take for localhost.
  if (redis instanceof URL) return templateOfUrl(redis.href);
  if (typeof redis === 'object' && redis !== null) {
    if ('duplicate' in redis) {
      if (typeof redis.isCluster === 'boolean') return redis;
    } else if (redis.host || redis.port || redis.path || redis.sentinels || redis.Connector) {
      // A failed look-up would quote it, password and all.
      if (/[/@]/.test(redis.host ?? ''))
        throw new TypeError('redis.host must be a host name; give a URL as redis itself');
      return new Redis({ ...redis, ...NODE_SETTINGS, keyPrefix: redis.keyPrefix });
    }
  }
  throw new TypeError('redis must be a URL, an ioredis client, or ioredis options with host, port, path or sentinels');
}

function templateOfUrl(text: string): Redis {
  // ioredis turns TLS on only for a scheme in lower case.
  const url = text.trim().replace(/^\w+:/, (scheme) => scheme.toLowerCase());
  const wrong = new TypeError(
    'redis must be a URL such as redis://user:password@host:6379/0 or rediss://host, with its password percent-encoded',
  );
  if (!/^rediss?:\/\/[^/?#]+(\/\d*)?(\?[^@#]*)?$/.test(url)) throw wrong;
  try {
    return new Redis(url, { lazyConnect: true });
  } catch {
    throw wrong;
  }
}
