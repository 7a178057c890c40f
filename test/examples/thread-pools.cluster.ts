import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect } from 'chai';

describe('the thread-pools example as a program', () => {
  it('times the spinning task out and exits, so no thread is left spinning', async () => {
    const { stdout } = await promisify(execFile)(process.execPath, ['examples/thread-pools/main.mjs'], {
      timeout: 60_000,
    });
    expect(stdout).to.include('spinning task: TimeoutError').and.include('past the queue: BlockedError');
  });
});
