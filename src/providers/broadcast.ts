import { BroadcastError, NoProviderError } from './errors.js';
import type { Member } from './member.js';
import type { PoolCall, Reply } from './pool-call.js';
import type { Route } from './route.js';

/**
 * Asks every provider of the caller's tag that is in service, and its standbys only if no primary is usable.
 * One that is silent or suspected is not called, and counts as having failed: it did miss the call.
 */
export async function broadcast<Target, Result>(
  call: PoolCall<Target, Result>,
  members: Iterable<Member<Target>>,
  route: Route<Target>,
): Promise<Reply<Result[]>> {
  const { clock, name } = call.pool;
  const now = clock.now();
  const inService = [...members].filter((member) => member.tag === call.plan.tags[0] && member.isInService);
  const hasPrimary = inService.some((member) => !member.standby && member.state() === 'usable');
  const audience = inService.filter((member) => !member.standby || !hasPrimary);
  const excuses = audience.map((member) => (member.wantsProbe(now) ? undefined : member.excuse(now)));
  if (!excuses.includes(undefined)) return { kind: 'blocked', error: new NoProviderError(name, route.passedOver(now)) };

  const replies = await Promise.all(
    audience.map(async (member, index): Promise<Reply<Result>> => {
      const excuse = excuses[index];
      return excuse ? { kind: 'blocked', error: new NoProviderError(member.resource, [excuse]) } : call.ask(member);
    }),
  );

  const values: Result[] = [];
  const succeeded: string[] = [];
  const failures: { id: string; error: unknown }[] = [];
  for (const [index, reply] of replies.entries()) {
    const { id } = audience[index]!;
    if (reply.kind === 'misuse') return reply;
    if (reply.kind === 'value') {
      values.push(reply.value);
      succeeded.push(id);
    } else {
      failures.push({ id, error: reply.error });
    }
  }
  return failures.length === 0
    ? { kind: 'value', value: values }
    : { kind: 'final', error: new BroadcastError(name, failures, succeeded) };
}
