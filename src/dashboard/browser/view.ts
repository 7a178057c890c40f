import type { State } from '../protocol.js';

/** One tab of the console. It lives as long as the page, so a filter or a draft survives a look at another tab. */
export interface View {
  readonly element: HTMLElement;
  /** Called while the view is showing: with each new state, and when the address changes. */
  update(state: State, parameters: URLSearchParams): void;
}

export function linkTo(view: string, parameters: Record<string, string> = {}): string {
  const query = new URLSearchParams(parameters).toString();
  return query === '' ? `#/${view}` : `#/${view}?${query}`;
}

/** Asks for a new state at once, after a change. */
export function refresh(): void {
  dispatchEvent(new Event('refresh'));
}
