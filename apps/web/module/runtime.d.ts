// What the build makes of apps/web/runtime, as runtime.js and runtime.wasm.

/** The other side of `ingot::web::Call`. */
export interface Host {
  method: string;
  options: string;
  signal: AbortSignal;
  emit(event: unknown): void;
  /**
   * Puts one of the source's files in the current folder, with a space for each slash of its path,
   * and says whether there is one.
   */
  stage(file: string): Promise<boolean>;
}

export interface Runtime {
  Session: new () => object;
  /** The program has one stack, so a call must end before the next begins. */
  perform(session: object, host: Host): Promise<{ result: unknown } | { error: string }>;
  FS: {
    mkdir(path: string): void;
    chdir(path: string): void;
    readdir(path: string): string[];
    readFile(path: string): Uint8Array<ArrayBuffer>;
    writeFile(path: string, bytes: Uint8Array, options: { canOwn: boolean }): void;
    unlink(path: string): void;
  };
}

export default function createRuntime(): Promise<Runtime>;
