// The strip below the graph, which tells of the selected box.
import { button, element } from '../pages/dom';
import { type Look, nameOf } from './drawing';
import type { GraphNode } from './model';
import type { Box } from './scene';

const MOST_LINKS = 40;
const HINTS = [
  'Click a task to select it, or double-click to open its file beside the graph. Drag to pan; Ctrl+scroll zooms.',
  'Keys: arrows move, Enter opens, F focuses, R runs or stops, / searches, + − 0 zoom, Esc goes back.',
];

export interface Selection {
  box: Box;
  look: Look;
  actions: Record<string, () => void>;
}

export class Details {
  #shown = '';

  constructor(
    readonly root: HTMLElement,
    readonly goTo: (id: string) => void,
  ) {}

  draw(selection: Selection | undefined, nodes: GraphNode[]): void {
    if (!selection) {
      this.#show('hints', () => HINTS.map((hint) => element('div', 'dim', hint)));
      return;
    }
    const { box, look, actions } = selection;
    const own = new Set(box.nodes.map(({ id }) => id));
    const needed = new Set(box.nodes.flatMap(({ dependsOn }) => dependsOn));
    const others = nodes.filter(({ id }) => !own.has(id));
    const before = others.filter(({ id }) => needed.has(id));
    const after = others.filter(({ dependsOn }) => dependsOn.some((id) => own.has(id)));
    const summary = [...new Set([look.text, ...look.details])].join(' · ');
    this.#show(JSON.stringify([box.id, look, Object.keys(actions), before, after]), () => {
      const text = element('span', 'dim', summary);
      text.title = summary;
      const buttons = Object.entries(actions).map(([label, action]) => button(label, action));
      const name = element('strong', 'name', nameOf(box));
      return [
        element('div', `heading ${look.tone}`, element('span', 'dot'), name, text, ...buttons),
        this.#links('Depends on', before),
        this.#links('Needed by', after),
      ];
    });
  }

  /** A button that had the keyboard hands it to the one in its place, as Run does to Stop. */
  #show(key: string, build: () => HTMLElement[]): void {
    if (key === this.#shown) return;
    this.#shown = key;
    const buttons = () => [...this.root.querySelectorAll('button')];
    const index = document.hasFocus() ? buttons().indexOf(document.activeElement as HTMLButtonElement) : -1;
    this.root.replaceChildren(...build());
    buttons()[index]?.focus();
  }

  #links(title: string, nodes: GraphNode[]): HTMLElement {
    const links = nodes.slice(0, MOST_LINKS).map(({ id, name }) => button(name, () => this.goTo(id), 'link'));
    const rest = nodes.length > MOST_LINKS ? `and ${nodes.length - MOST_LINKS} more` : nodes.length ? '' : 'nothing';
    const heading = element('span', 'dim', nodes.length > 3 ? `${title} ${nodes.length}` : title);
    return element('div', 'links', heading, ...links, element('span', 'dim', rest));
  }
}
