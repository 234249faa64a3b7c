// The messages between connection.js and worker.js. `id` ties replies to their call.

import type { DownloadProgress } from "./ingot.d.ts";

/** Where a model's files are. `name` is the hub's for it, or else one for errors. */
export type Place = { name: string; endpoint: string } | { name: string; files: File[] };

export interface Call {
  id: number;
  method: string;
  /** JSON, which the C++ side checks. */
  options: string;
  source?: Place;
}

export type Request = Call | { id: number; cancel: true };

export type Reply =
  | { id: number; event: unknown }
  | { id: number; download: DownloadProgress }
  | { id: number; result: unknown }
  | { id: number; error: string };
