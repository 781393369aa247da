import type { Listing } from '../../schema/reports';
import { printable } from '../client/text/style';

interface Node {
  name: string;
  kind: 'task' | 'service';
  /** What it depends on. */
  edges: Node[];
}

/** The roots, and all that they reach. Without `selected`, everything. */
export function graphOf({ tasks, services }: Listing, selected: string[] | undefined): Node[] {
  const index = (infos: { name: string }[], kind: Node['kind']) =>
    new Map(infos.map(({ name }): [string, Node] => [name, { name, kind, edges: [] }]));
  const [taskNodes, serviceNodes] = [index(tasks, 'task'), index(services, 'service')];
  for (const [infos, nodes] of [
    [tasks, taskNodes],
    [services, serviceNodes],
  ] as const) {
    for (const { name, deps, needs } of infos) {
      nodes
        .get(name)
        ?.edges.push(
          ...deps.flatMap((dep) => taskNodes.get(dep) ?? []),
          ...needs.flatMap((need) => serviceNodes.get(need) ?? []),
        );
    }
  }
  const reached = new Set(
    selected?.flatMap((name) => taskNodes.get(name) ?? []) ?? [...taskNodes.values(), ...serviceNodes.values()],
  );
  for (const node of reached) for (const edge of node.edges) reached.add(edge);
  return [...reached];
}

export const GRAPH_FORMATS = { text, dot, mermaid };

/** Past this many levels a branch starts again at the margin, which keeps a long chain readable and its text linear. */
const DEEPEST = 40;

/** Trees from what nothing depends on. A branch that was shown already is not shown again. */
function text(nodes: Node[]): string {
  const needed = new Set(nodes.flatMap(({ edges }) => edges));
  const shown = new Set<Node>();
  const lines: string[] = [];
  const starts = [...nodes.filter((node) => !needed.has(node)), ...nodes].reverse();
  for (let root = starts.pop(); root; root = starts.pop()) {
    const pending = shown.has(root) ? [] : [{ node: root, lead: '', indent: '', depth: 0 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { node, lead, indent, depth } = next;
      const elsewhere = node.edges.length ? (shown.has(node) ? 'above' : depth >= DEEPEST && 'below') : false;
      const kind = node.kind === 'service' ? ' (service)' : '';
      lines.push(`${lead}${printable(node.name)}${kind}${elsewhere ? ` (see ${elsewhere})` : ''}`);
      if (elsewhere === 'below') starts.push(node);
      else shown.add(node);
      for (const [index, edge] of elsewhere ? [] : node.edges.toReversed().entries()) {
        const [branch, rail] = index ? ['├─ ', '│  '] : ['└─ ', '   '];
        pending.push({ node: edge, lead: indent + branch, indent: indent + rail, depth: depth + 1 });
      }
    }
  }
  return lines.join('\n');
}

function dot(nodes: Node[]): string {
  const id = ({ name, kind }: Node) => JSON.stringify(kind === 'service' ? `${name} (service)` : name);
  return [
    'digraph swage {',
    '  rankdir=LR;',
    ...nodes.map((node) => `  ${id(node)} [shape=${node.kind === 'service' ? 'cylinder' : 'box'}];`),
    ...nodes.flatMap((node) =>
      node.edges.map((edge) => `  ${id(node)} -> ${id(edge)}${edge.kind === 'service' ? ' [style=dashed]' : ''};`),
    ),
    '}',
  ].join('\n');
}

function mermaid(nodes: Node[]): string {
  const ids = new Map(nodes.map((node, index) => [node, `n${index}`]));
  const label = ({ name }: Node) =>
    `"${name.replace(/[^\p{L}\p{N} :._/-]/gu, (character) => `#${character.codePointAt(0)};`)}"`;
  return [
    'flowchart LR',
    ...nodes.map((node) => `  ${ids.get(node)}${node.kind === 'service' ? `[(${label(node)})]` : `[${label(node)}]`}`),
    ...nodes.flatMap((node) =>
      node.edges.map((edge) => `  ${ids.get(node)} ${edge.kind === 'service' ? '-.->' : '-->'} ${ids.get(edge)}`),
    ),
  ].join('\n');
}
