import * as vscode from 'vscode';
import type { Connection } from '../../daemon/client/connection';
import { asText } from '../../schema/editor-text';
import type { Project } from '../project';
import { Dismissed } from './pickers';

/** Shows in the status bar how far a request has come, if it says so. */
export async function withActivity<T>(project: Project, request: () => Promise<T>): Promise<T> {
  const connection = await project.connection();
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window }, (progress) =>
    request().finally(connection.on('request.progress', ({ text }) => progress.report({ message: asText(text) }))),
  );
}

/** In a notification. The request has a connection of its own, since closing that is what cancels it. */
export async function cancellable<T>(
  project: Project,
  title: string,
  request: (connection: Connection) => Promise<T>,
): Promise<T> {
  const options = { location: vscode.ProgressLocation.Notification, title: asText(title), cancellable: true };
  return vscode.window.withProgress(options, async (progress, token) => {
    const connection = await project.newConnection();
    connection.on('request.progress', ({ text }) => progress.report({ message: asText(text) }));
    token.onCancellationRequested(() => connection.close());
    try {
      if (token.isCancellationRequested) throw new Dismissed();
      return await request(connection);
    } catch (error) {
      throw token.isCancellationRequested ? new Dismissed() : error;
    } finally {
      connection.close();
    }
  });
}
