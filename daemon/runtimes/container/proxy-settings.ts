export const PROXY_PORT = 3128;
/** Open on the proxy and closed by a NetworkPolicy, so reaching it shows that the policy is not in force. */
export const CANARY_PORT = 3129;
export const PROXY_READY = 'proxy ready';

export interface ProxySettings {
  allow: string[];
  /** Addresses by host name, for programs that ignore NO_PROXY, such as BusyBox's wget. */
  needs: [name: string, address: string][];
  /** Plain TCP, for ports that would otherwise have to cross the limit. */
  relays: { listen: number; host: string; port: number }[];
}
