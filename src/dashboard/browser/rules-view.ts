import type { Review, RuleText, State } from '../protocol.js';
import { api, failedWith } from './api.js';
import { fill, h, patch } from './dom.js';
import { Editor } from './editor.js';
import { messageOf, plural } from './format.js';
import { drawReview } from './review.js';
import { linkTo, refresh, type View } from './view.js';
import { announceSaved, button, card, empty, notice, title, toast } from './widgets.js';

const TYPING_PAUSE_MS = 250;

/** The rule editor. A draft remembers the version that it started from, and is saved only over that version. */
export class RulesView implements View {
  readonly element: HTMLElement;
  readonly #editor = new Editor(() => this.#edited());
  readonly #heading = h('div.title');
  readonly #conflict = h('div', { role: 'alert' });
  readonly #findings = h('div.findings', { ariaLive: 'polite' });
  readonly #note = h('input', { placeholder: 'Why? Kept in the history', ariaLabel: 'Note', maxLength: 200 });
  readonly #apply = h('button.primary', { title: 'Ctrl+Enter' });
  readonly #discard = button('Discard', () => this.#load('replace'));
  readonly #form = h('form.actions.foot', {}, this.#note, this.#discard, this.#apply);
  #state: State | undefined;
  #base: RuleText | undefined;
  /** Of the text as it stands; undefined while it is being checked. */
  #review: Review | undefined;
  #busy = false;
  /** Set from when a check is planned until it has been answered. */
  #timer: number | undefined;

  constructor() {
    const changes = card([title('Changes', 'Checked as you type.')], this.#findings, this.#form);
    this.element = h(
      'div.stack',
      {},
      this.#conflict,
      h('div.split.tall', {}, card([this.#heading], this.#editor.element), changes),
    );
    fill(this.#findings, empty('Loading', 'Reading the rules.'));
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      void this.#save();
    };
    this.element.onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === 'Enter' && (ctrlKey || metaKey)) this.#apply.click();
    };
    addEventListener('beforeunload', (event) => this.#isDraft && event.preventDefault());
  }

  get #isDraft(): boolean {
    return this.#base !== undefined && this.#editor.text !== this.#base.text;
  }

  get #isOutdated(): boolean {
    return this.#base === undefined || this.#state?.version !== this.#base.version;
  }

  update(state: State, parameters: URLSearchParams): void {
    if (state.version !== this.#state?.version) this.#review = undefined;
    this.#state = state;
    if (this.#isOutdated && !this.#isDraft) this.#load('replace');
    else if (this.#review === undefined && this.#timer === undefined) this.#checkAfter(0);
    this.#draw();
    const wanted = parameters.get('find');
    if (wanted === null || this.#isOutdated) return;
    history.replaceState(null, '', linkTo('rules'));
    if (!this.#editor.find(JSON.stringify(wanted))) toast('info', `No rule here names “${wanted}”.`);
  }

  /** Reads the latest version, to edit it or to set the draft against it. */
  #load(draft: 'replace' | 'keep'): void {
    if (this.#busy) return;
    const typed = this.#editor.text;
    void this.#whileBusy(async () => {
      const latest = await api.rules();
      if (this.#editor.text !== typed) return;
      this.#base = latest;
      if (draft === 'replace') this.#editor.text = latest.text;
      this.#review = undefined;
      refresh();
    });
  }

  #edited(): void {
    this.#review = undefined;
    this.#draw();
    this.#checkAfter(TYPING_PAUSE_MS);
  }

  #checkAfter(delayMs: number): void {
    clearTimeout(this.#timer);
    const timer = (this.#timer = setTimeout(() => {
      void this.#check().then(() => {
        if (this.#timer === timer) this.#timer = undefined;
      });
    }, delayMs));
  }

  async #check(): Promise<void> {
    const { text } = this.#editor;
    const version = this.#state?.version;
    try {
      const review = await api.reviewText(text);
      if (text !== this.#editor.text || version !== this.#state?.version) return;
      this.#review = review;
      const advice = this.#state?.readOnly ? 'This console is read-only.' : 'Edit the rules to see what would change.';
      fill(this.#findings, ...drawReview(review, advice, (line) => this.#editor.goToLine(line)));
    } catch (error) {
      patch(this.#findings, notice('bad', `The rules could not be checked. ${messageOf(error)}`));
    }
    this.#draw();
  }

  #save(): Promise<void> {
    return this.#whileBusy(async () => {
      const { text } = this.#editor;
      const saved = await api.save(text, this.#base!.version, this.#note.value.trim());
      this.#base = { version: saved.version, text };
      this.#review = undefined;
      this.#note.value = '';
      announceSaved('Applied.', saved);
    });
  }

  async #whileBusy(work: () => Promise<void>): Promise<void> {
    this.#busy = true;
    this.#draw();
    try {
      await work();
    } catch (error) {
      toast('bad', messageOf(error));
      if (failedWith(error, 409)) refresh();
    }
    this.#busy = false;
    this.#draw();
  }

  #draw(): void {
    const { readOnly, namespace, version } = this.#state!;
    const conflicts = this.#isDraft && this.#isOutdated && !this.#busy;
    const count = this.#review ? this.#review.changes.length + this.#review.moreChanges : 0;
    const scope =
      namespace === null
        ? 'In force in this process. Changes last until it restarts.'
        : 'Shared by the fleet. For a kind left out, each process keeps its own rules.';
    const which = this.#base?.version ? `Version ${this.#base.version}. ` : '';

    patch(this.#heading, ...title('Rules', which + scope).children);
    this.#editor.readOnly = readOnly || this.#base === undefined;
    this.#form.hidden = readOnly;
    this.#apply.textContent = count === 0 ? 'Apply' : `Apply ${plural(count, 'change')}`;
    this.#apply.disabled = this.#busy || this.#isOutdated || count === 0;
    this.#discard.disabled = this.#busy || !this.#isDraft;
    patch(
      this.#conflict,
      conflicts &&
        notice(
          'warn',
          h('span', {}, `Someone else saved version ${version} while you were editing. Your draft would undo it.`),
          button('Keep my draft anyway', () => this.#load('keep')),
          button('Load their version', () => this.#load('replace')),
        ),
    );
  }
}
