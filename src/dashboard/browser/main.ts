import type { State } from '../protocol.js';
import { api, failedWith } from './api.js';
import { byId, h, patch } from './dom.js';
import { messageOf, plural, timeOfDay, visible } from './format.js';
import { signInForm, takeTokenFromAddress } from './sign-in.js';
import { drawTabs, handleShortcut } from './tabs.js';
import { followTheme } from './theme.js';
import { badge, empty } from './widgets.js';

const POLL_MS = 1000;

let state: State | undefined;
let timer: number | undefined;
let latestPoll = 0;

function showLink(status: 'Live' | 'Disconnected' | 'Signed out', banner?: string): void {
  patch(byId('link'), status);
  document.body.dataset['link'] = status;
  byId('banner').hidden = banner === undefined;
  patch(byId('banner'), banner);
}

function showState(next: State): void {
  state = next;
  const { namespace, processes, readOnly } = next;
  const fleet = `${visible(namespace ?? '')} · ${plural(processes.length, 'process', 'processes')}`;
  patch(byId('scope'), namespace === null ? 'This process' : fleet, readOnly && badge('info', 'read-only'));
  showLink('Live');
  drawTabs(next);
}

function showFailure(reason: string): void {
  if (state) {
    const sentence = reason.replace(/\.?$/, '.');
    return showLink('Disconnected', `${sentence} These figures are from ${timeOfDay(state.time)}. Trying again.`);
  }
  showLink('Disconnected');
  patch(byId('main'), h('div.card', {}, empty('No figures yet. Trying again.', reason)));
}

function showSignIn(): void {
  state = undefined;
  showLink('Signed out');
  byId('nav').replaceChildren();
  byId('scope').replaceChildren();
  byId('main').replaceChildren(signInForm());
}

/** A later poll supersedes this one, so that an old answer never replaces a newer. A hidden page asks nothing. */
async function poll(): Promise<void> {
  clearTimeout(timer);
  const mine = ++latestPoll;
  const [answer] = await Promise.allSettled([api.state()]);
  if (mine !== latestPoll) return;
  if (answer.status === 'rejected' && failedWith(answer.reason, 401)) return showSignIn();
  if (!document.hidden) timer = setTimeout(() => void poll(), POLL_MS);
  if (answer.status === 'fulfilled') showState(answer.value);
  else showFailure(visible(messageOf(answer.reason)));
}

followTheme(byId('theme'));
takeTokenFromAddress();
addEventListener('hashchange', () => {
  if (takeTokenFromAddress()) void poll();
  else if (state) drawTabs(state);
});
addEventListener('keydown', handleShortcut);
addEventListener('refresh', () => void poll());
document.addEventListener('visibilitychange', () => state && !document.hidden && void poll());
void poll();
