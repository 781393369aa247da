// For the code that runs in a webview. Users' text reaches the document as text nodes and attributes alone.

interface Host<Message, State> {
  postMessage(message: Message): void;
  /** It outlives the page, which is loaded anew when its tab is shown again or the window reloads. */
  getState(): State | undefined;
  setState(state: State): void;
}

declare function acquireVsCodeApi<Message, State>(): Host<Message, State>;

export const connectToHost = <Message, State>() => acquireVsCodeApi<Message, State>();

export function byId<T extends Element = HTMLElement>(id: string): T {
  return document.querySelector(`#${id}`) as T;
}

export function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const created = document.createElement(tag);
  if (className) created.className = className;
  created.append(...children);
  return created;
}

export function button(text: string, onClick: () => void, className = ''): HTMLElement {
  const created = element('button', className, text);
  created.addEventListener('click', onClick);
  return created;
}
