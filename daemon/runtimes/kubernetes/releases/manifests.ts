// Manifest texts as objects that remember where each field was written.

import { isMap as isMapNode, isScalar, isSeq, LineCounter, type Node, parseAllDocuments, type Tags } from 'yaml';
import { messageOf } from '../../../../schema/errors';
import { isMap } from '../pods/overlay';
import type { AnyObject } from './objects';

export interface Manifest {
  object: AnyObject;
  /** `file:line:column` of the first field that a message of the server's names, or else of the object. */
  placeOf(message?: string): string;
}

/** Kubernetes reads YAML 1.1, where `0644` is octal and `yes` is true, but leaves dates and times of day as text. */
const asKubernetesReads = (tags: Tags) =>
  tags.filter((tag) => typeof tag === 'string' || !(tag.format === 'TIME' || tag.tag.endsWith(':timestamp')));

/** `spec.containers[0].image`, or `.spec.containers[name="web"].image`. */
const FIELD_PATH = /(?:^|[\s"[])\.?([a-zA-Z][\w-]*(?:\.[\w-]+|\[[^\]]*\])*)(?=: |"$|",)/g;

const SECRET_KIND = /\bkind\W+Secret\b/;

/** Adds to `problems` what cannot be an object. */
export function parseManifests(file: string, text: string, problems: string[]): Manifest[] {
  const lineCounter = new LineCounter();
  const at = (offset = 0) => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const manifestsIn = (value: unknown, node: Node): Manifest[] => {
    if (isMap(value) && String(value.kind).endsWith('List') && Array.isArray(value.items)) {
      const items = childOf(node, 'items')?.value;
      return value.items.flatMap((item, index) => manifestsIn(item, childOf(items, `[${index}]`)?.value ?? node));
    }
    const lack = lackOf(value);
    if (lack) problems.push(`${at(node.range?.[0])}: ${lack}`);
    return lack ? [] : [{ object: value as AnyObject, placeOf: (message = '') => at(offsetOf(node, message)) }];
  };

  const options = { version: '1.1', customTags: asKubernetesReads, prettyErrors: false, lineCounter } as const;
  return [...parseAllDocuments(text, options)].flatMap((document) => {
    const [error] = document.errors;
    // After a colon, the parser quotes the text that it does not like.
    const isSecret = SECRET_KIND.test(text.slice(document.range[0], document.range[2]));
    const report = (offset: number, message: string) =>
      problems.push(`${at(offset)}: ${isSecret ? message.replace(/: .*/s, '') : message}`);
    if (error) report(error.pos[0], error.message);
    if (error || !document.contents) return [];
    try {
      const value = document.toJS();
      return value === null ? [] : manifestsIn(value, document.contents);
    } catch (thrown) {
      report(document.contents.range[0], messageOf(thrown));
      return [];
    }
  });
}

function lackOf(value: unknown): string | undefined {
  if (!isMap(value)) return 'a manifest must be a map';
  const { name, annotations } = isMap(value.metadata) ? value.metadata : ({} as Record<string, unknown>);
  const required = { apiVersion: value.apiVersion, kind: value.kind, 'metadata.name': name };
  const [missing] = Object.entries(required).find(([, field]) => typeof field !== 'string' || !field) ?? [];
  if (missing) return `a manifest needs "${missing}", as text`;
  return annotations && !isMap(annotations) ? '"metadata.annotations" must be a map' : undefined;
}

function offsetOf(root: Node, message: string): number | undefined {
  for (const [, fieldPath = ''] of message.matchAll(FIELD_PATH)) {
    let found: { start: Node; value?: Node } | undefined;
    for (const step of fieldPath.match(/\[[^\]]*\]|[^.[]+/g) ?? []) {
      const child = childOf(found ? found.value : root, step);
      if (!child) break;
      found = child;
    }
    if (found) return found.start.range?.[0];
  }
  return root.range?.[0];
}

/** A step is a key, `[index]`, `[key]` or `[field="value",…]`. */
function childOf(node: Node | undefined, step: string): { start: Node; value?: Node } | undefined {
  const inner = step.replace(/^\[|\]$/g, '');
  if (isMapNode<Node, Node>(node)) {
    const pair = node.items.find(({ key }) => isScalar(key) && String(key.value) === inner);
    return pair && { start: pair.key, value: pair.value ?? undefined };
  }
  if (!isSeq<Node>(node)) return undefined;
  const [, field, wanted] = /^(\w+)="?([^",]*)/.exec(inner) ?? [];
  const item = field
    ? node.items.find((each) => isMapNode(each) && String(each.get(field)) === wanted)
    : node.items[Number(inner)];
  return item && { start: item, value: item };
}
