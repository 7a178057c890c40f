// The drill's clients. They use the services as a load balancer would, and note every promise made to them.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const WRITERS = 4;
const HOT_VIDEOS_A_WRITER = 5;
const READERS = 4;
const PAUSE_MS = 10;
const DEADLINE_MS = 10_000;

export class Traffic {
  reads = { sent: 0, unanswered: 0, degraded: 0, lastResort: 0, backInTime: 0, denyListIgnored: 0 };
  writes = { acknowledged: 0, degraded: 0, refused: 0, cutOff: 0 };
  /** By id: the last acknowledged write, and any later ones whose fate the client never learnt. */
  videos = new Map();
  #ids = [];
  #services;
  #running = true;
  #loops;

  constructor(services) {
    this.#services = services;
    this.#loops = [
      ...Array.from({ length: WRITERS }, (_, writer) => this.#repeat((turn) => this.#write(writer, turn))),
      ...Array.from({ length: READERS }, () => this.#repeat((turn) => this.#read(turn))),
    ];
  }

  async stop() {
    this.#running = false;
    await Promise.all(this.#loops);
  }

  async #repeat(step) {
    let turn = 0;
    while (this.#running) {
      await step(++turn);
      await sleep(PAUSE_MS);
    }
  }

  /** Gives the reply's body, or `cutOff` if the service was killed under the request. */
  async #send(method, path, body) {
    const live = this.#services.filter(({ child }) => !child.killed);
    const { port, child } = live[randomInt(live.length)];
    try {
      const response = await fetch(`http://127.0.0.1:${port}/videos/${path}`, {
        method,
        headers: { 'content-type': 'application/json' },
        ...(body && { body: JSON.stringify(body) }),
        signal: AbortSignal.timeout(DEADLINE_MS),
      });
      return response.ok ? { reply: await response.json() } : { failure: await response.text() };
    } catch (error) {
      return { failure: error, cutOff: child.killed };
    }
  }

  /** Every other write is to a new video that is never written again, so that no later write can hide its loss. */
  async #write(writer, revision) {
    const id = revision % 2 ? `hot-${writer}-${randomInt(HOT_VIDEOS_A_WRITER)}` : `once-${writer}-${revision}`;
    if (!this.videos.has(id)) {
      this.videos.set(id, { acknowledged: undefined, inDoubt: [], deletes: [], seen: 0 });
      this.#ids.push(id);
    }
    const video = this.videos.get(id);
    const policy = revision % 14 === 7 ? null : { playable: revision % 3 > 0, revision };
    if (!policy) video.deletes.push(revision);
    const { reply, cutOff } = await this.#send(policy ? 'PUT' : 'DELETE', id, policy);
    if (!reply) {
      this.writes[cutOff ? 'cutOff' : 'refused']++;
      video.inDoubt.push(policy);
      return;
    }
    this.writes.acknowledged++;
    if (reply.degraded) this.writes.degraded++;
    Object.assign(video, { acknowledged: { policy, version: reply.version }, inDoubt: [], seen: revision });
  }

  async #read(turn) {
    const id = this.#videoToRead(turn);
    const video = this.videos.get(id);
    const seenBefore = video?.seen ?? 0;
    this.reads.sent++;
    const first = await this.#send('GET', `${id}/play`);
    const { reply } = first.cutOff ? await this.#send('GET', `${id}/play`) : first;
    if (!reply) {
      this.reads.unanswered++;
      return;
    }
    if (reply.degraded) this.reads.degraded++;
    if (reply.source === 'lastResort') this.reads.lastResort++;
    if (id === 'banned' && reply.play) this.reads.denyListIgnored++;
    if (!video) return;
    // An answer without a revision is as late as the latest delete, or older than every write.
    const revision = reply.revision ?? (reply.source === 'lastResort' ? 0 : (video.deletes.at(-1) ?? 0));
    if (revision < seenBefore) this.reads.backInTime++;
    video.seen = Math.max(video.seen, reply.revision ?? 0);
  }

  #videoToRead(turn) {
    // Not before the outage, so that the cache knows nothing of it and the deny list must answer.
    if (turn % 10 === 0) return this.reads.lastResort > 0 ? 'banned' : `unknown-${randomInt(1e9)}`;
    if (turn % 10 === 1) return `unknown-${randomInt(1e9)}`;
    if (turn % 2) return this.#ids[randomInt(this.#ids.length)];
    return `hot-${randomInt(WRITERS)}-${randomInt(HOT_VIDEOS_A_WRITER)}`;
  }
}
