import type { ReachedService } from '../../engine/runtime/spec';
import { TaskEnd } from '../../engine/runtime/task-end';
import type { ProxySettings } from './proxy-settings';
import { PROXY_PORT, PROXY_READY } from './proxy-settings';

export { CANARY_PORT, PROXY_PORT, type ProxySettings } from './proxy-settings';

/** The bundle of proxy-program.ts, filled in by esbuild.mjs. */
declare const __PROXY_PROGRAM__: string;

export function proxyCommand(settings: ProxySettings): string[] {
  return ['node', '-e', __PROXY_PROGRAM__, JSON.stringify(settings)];
}

export function noProxy(): TaskEnd {
  return new TaskEnd(
    'scheduling-failed',
    'the proxy for its network limit did not start. The setting "proxyImage" must name an image with Node',
  );
}

/** Programs differ on the case of these names. */
export function proxyVariables(address: string, needs: ReachedService[]): Record<string, string> {
  const url = `http://${address}:${PROXY_PORT}`;
  const direct = ['localhost', '127.0.0.1', ...needs.map(({ hostName }) => hostName)].join();
  return {
    HTTP_PROXY: url,
    http_proxy: url,
    HTTPS_PROXY: url,
    https_proxy: url,
    NO_PROXY: direct,
    no_proxy: direct,
    NODE_USE_ENV_PROXY: '1',
  };
}

/** Passes on the proxy's output from its first line on, which says that it listens. */
export function afterReady(onReady: () => void, output: (data: Uint8Array) => void): (data: Uint8Array) => void {
  return (data) => (Buffer.from(data).toString().startsWith(PROXY_READY) ? onReady() : output(data));
}
