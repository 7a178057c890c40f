import { expect } from 'chai';
import { eventually } from '../support/eventually.js';
import { startDemo } from './shop-process.js';

describe('the shop demo', () => {
  it('serves the shop behind the console, and ends cleanly at Ctrl-C', async () => {
    const { child, output, ended } = startDemo('--dashboard');
    try {
      const link = await eventually(() => /Console: (\S+)\n/.exec(output.stdout)![1]!);
      const products = /http:\S+\/products/.exec(output.stdout)![0];
      expect(await (await fetch(link)).text()).to.match(/<html/i);
      await eventually(async () =>
        expect(await (await fetch(products)).json()).to.have.keys('products', 'recommended'),
      );
    } finally {
      child.kill('SIGINT');
    }
    expect(await ended).to.include({ code: 0, stderr: '' });
  });

  it('gives the usage for an argument that it does not know', async () => {
    const { code, stderr } = await startDemo('--dashbord').ended;
    expect(code).to.equal(1);
    expect(stderr).to.include('--dashbord').and.include('Usage: npm start');
  });
});
