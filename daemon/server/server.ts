import path from 'node:path';
import type { DaemonStatus } from '../../schema/reports';
import type { Address } from '../client/address';
import { daemonLogOf } from '../client/address';
import type { Endpoint } from '../client/pipe-note';
import { Engine } from '../engine/engine';
import type { RuntimeContext } from '../engine/runtime/runtime';
import { RemoteRuns } from '../remote/remote-runs';
import { isSecretFile } from '../runtimes/host/secret-files';
import { BUILD } from '../system/build';
import { FAILED_CLEANUPS } from '../system/cleanup';
import { securePrivateFolder } from '../system/runtime-folder';
import { loadSettings } from '../workspace/project/settings';
import { watchFolders } from '../workspace/watch/folder-watcher';
import { watchFiles } from '../workspace/watch/watcher';
import { checkoutIdOf } from './checkout-id';
import { appendToLog } from './daemon-log';
import { ProjectFeeds } from './project-feeds';
import { LoadedRuntimes } from './runtimes';
import { ServiceFeeds } from './service-feeds';
import type { Session } from './session';
import { Sweeper } from './sweeper';

/** Where a daemon is found, and how it ends. */
export interface Lifetime {
  endpoint: Endpoint;
  stop(): void;
  retire(): void;
}

/** The engine with its runtimes, and what its sessions share. */
export class Server {
  readonly engine: Engine;
  readonly runtimes: LoadedRuntimes;
  readonly feeds: ProjectFeeds;
  readonly serviceFeeds: ServiceFeeds;
  readonly sweeper: Sweeper;
  readonly remoteRuns: RemoteRuns;
  readonly sessions = new Set<Session>();

  constructor(
    readonly address: Address,
    readonly bundleFolder: string,
    readonly lifetime: Lifetime | undefined,
    ofWorker?: Pick<RuntimeContext, 'workspaceId' | 'isDaemon' | 'worker'>,
  ) {
    const { workspace, home, stateFolder, runtimeFolder } = address;
    securePrivateFolder(runtimeFolder);
    const shared = {
      workspace,
      stateFolder,
      runtimeFolder,
      isDaemon: lifetime !== undefined,
      settings: () => loadSettings(home),
    };
    const runtimeContext: RuntimeContext = { ...shared, ...(ofWorker ?? { workspaceId: checkoutIdOf(address) }) };
    this.runtimes = new LoadedRuntimes(runtimeContext, bundleFolder);
    this.sweeper = new Sweeper(path.join(stateFolder, 'engines'), this.runtimes);
    this.engine = new Engine({
      ...shared,
      home,
      historyFolder: address.historyFolder,
      fileWorker: path.join(bundleFolder, 'file-worker.js'),
      manifestWorker: path.join(bundleFolder, 'manifest-worker.js'),
      isSecretFile,
      watchFiles,
      watchFolders,
      runtimes: this.sweeper.watching(this.runtimes),
    });
    FAILED_CLEANUPS.subscribe((text) => appendToLog(daemonLogOf(address), this.engine.runs.masks.hide(String(text))));
    this.remoteRuns = new RemoteRuns({
      engine: this.engine,
      bundleFolder,
      runtimeOf: (target) => this.runtimes.remote(target),
    });
    this.feeds = new ProjectFeeds(this.engine);
    this.serviceFeeds = new ServiceFeeds(this.engine, this.feeds);
  }

  get status(): DaemonStatus {
    return {
      ...BUILD,
      pid: process.pid,
      workspace: this.address.workspace,
      socket: (this.lifetime?.endpoint ?? this.address).socket,
      uptimeMs: Math.round(process.uptime() * 1000),
      memoryBytes: process.memoryUsage.rss(),
      activeRuns: this.engine.runs.active.length,
      clients: this.sessions.size,
    };
  }

  async close(): Promise<void> {
    await this.engine.cancel({});
    await Promise.all([...this.sessions].map((session) => session.endWork()));
    this.remoteRuns.close();
    await this.engine.close();
    this.sweeper.forgetOwn();
  }
}
