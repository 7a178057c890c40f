import { hasToken, keepToken } from './api.js';
import { h } from './dom.js';
import { refresh } from './view.js';
import { notice, title } from './widgets.js';

const TOKEN_PREFIX = '#token=';

/** A link carries the token in its fragment, which reaches no server or log. It leaves the address bar at once. */
export function takeTokenFromAddress(): boolean {
  if (!location.hash.startsWith(TOKEN_PREFIX)) return false;
  keepToken(new URLSearchParams(location.hash.slice(1)).get('token')!);
  history.replaceState(null, '', location.pathname);
  return true;
}

export function signInForm(): HTMLElement {
  const token = h('input', { type: 'password', required: true, autocomplete: 'off' });
  const form = h(
    'form.card.sign-in',
    {},
    title(
      'Enter the console’s token',
      'It is in the link that was printed at the start, or is the one you configured.',
    ),
    hasToken() && notice('bad', 'That token was refused. A generated token changes at each start.'),
    h('label', {}, 'Token', token),
    h('button.primary', {}, 'Open the console'),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    keepToken(token.value);
    refresh();
  };
  queueMicrotask(() => token.focus());
  return form;
}
