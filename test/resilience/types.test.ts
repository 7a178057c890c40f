import { spawnSync } from 'node:child_process';
import { expect } from 'chai';

describe('the types of run', () => {
  it('refuse a retry or hedge of work that is not idempotent', () => {
    const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node';
    const command = `npx tsc ${flags} test/resilience/types.fixture.ts`;
    const { stdout, status } = spawnSync(command, { shell: true, encoding: 'utf8' });
    expect([stdout, status]).to.eql(['', 0]);
  });
});
