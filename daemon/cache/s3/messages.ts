export interface BucketOptions {
  bucket: string;
  region?: string;
  endpoint?: string;
  prefix?: string;
  forcePathStyle?: boolean;
}

/** Each has a port of its own, and closing that ends it. With a `file` it is an upload. */
export interface Transfer {
  name: string;
  file?: string;
}

/** A download begins with an empty piece if the object exists. An upload's pieces only have their length. */
export type Piece = Uint8Array | { length: number };

/** The thread waits for a message after each piece of a download, so the reader sets the pace. */
export type Reply = { piece: Piece } | { isDone: true } | { message: string; code: string | undefined };
