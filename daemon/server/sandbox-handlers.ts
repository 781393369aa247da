import type { sandboxMethods } from '../../schema/sandboxes';
import type { Handlers } from './context';

export const sandboxHandlers: Handlers<keyof typeof sandboxMethods> = {
  'sandbox.create': (request, { engine, session }) =>
    engine.sandboxes.create(request, {
      signal: session.signal,
      activity: (text) => session.emit('request.progress', { text }),
    }),
  'sandbox.list': async ({ caller }, { engine }) => ({ sandboxes: await engine.sandboxes.list(caller) }),
  'sandbox.watch'({ caller }, { engine, session }) {
    session.own(
      'sandboxes',
      engine.sandboxes.watch(caller, (sandboxes) => session.emit('sandboxes.changed', { sandboxes })),
    );
    return null;
  },
  'sandbox.shell': (request, { engine, session }) =>
    session.streams.shell(request, (readers) => engine.sandboxes.attach(request, readers)),
  'sandbox.remove': (request, { engine, session }) => engine.sandboxes.remove(request, session.signal),
  'sandbox.run': (request, { engine, session }) => engine.sandboxes.run(request, session.signal),
  'sandbox.runTask': (request, { engine, session }) => engine.sandboxes.runTask(request, session.signal),
  'sandbox.read': (request, { engine, session }) => engine.sandboxes.read(request, session.signal),
  'sandbox.write': (request, { engine, session }) => engine.sandboxes.write(request, session.signal),
  'sandbox.files': (request, { engine, session }) => engine.sandboxes.files(request, session.signal),
  'sandbox.search': (request, { engine, session }) => engine.sandboxes.search(request, session.signal),
  'sandbox.patch': (request, { engine, session }) => engine.sandboxes.patch(request, session.signal),
  'sandbox.changes': (request, { engine, session }) => engine.sandboxes.changes(request, session.signal),
  'sandbox.diff': (request, { engine, session }) => engine.sandboxes.diff(request, session.signal),
  'sandbox.sides': (request, { engine, session }) => engine.sandboxes.sides(request, session.signal),
  'sandbox.apply': (request, { engine, session }) => engine.sandboxes.apply(request, session.signal),
};
