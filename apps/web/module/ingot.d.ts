/** Why this browser cannot run Ingot, in words for a visitor; null if it can. */
export function whyUnavailable(): Promise<string | null>;

/** Starts a worker and opens the GPU in it. */
export function open(options?: OpenOptions): Promise<Ingot>;

export interface OpenOptions {
  /** Uses no optional feature and no raised limit, as the weakest GPU would. */
  defaultLimits?: boolean;
}

/** One GPU. Calls on it and on its models run one at a time, in the order they were made. */
export interface Ingot {
  readonly device: DeviceInfo;
  load(source: Source, options?: LoadOptions): Promise<Model>;
  /** Aborting ends the run early, and the promise still gives the model as it then is. */
  train(text: string, options?: TrainOptions): Promise<Model>;
  /** Ends the worker. Unfinished calls reject, and every model is gone. */
  close(): void;
}

export interface DeviceInfo {
  name: string;
  /** The browser emulates a GPU on the processor, which is slow. */
  isSoftware: boolean;
  hasF16: boolean;
  hasSubgroups: boolean;
  maxBufferBytes: number;
}

/** A name on the hub, or the files of a Hugging Face folder. */
export type Source = string | Iterable<File>;

export interface Cancellable {
  /** Aborting rejects the call with the signal's reason. */
  signal?: AbortSignal;
}

export interface SourceOptions extends Cancellable {
  /** A mirror of https://huggingface.co. */
  endpoint?: string;
  onDownload?(progress: DownloadProgress): void;
}

export interface DownloadProgress {
  file: string;
  doneBytes: number;
  /** 0 where the server does not say. */
  totalBytes: number;
}

export interface LoadOptions extends SourceOptions {
  /** f16 halves the memory, and needs `device.hasF16`. */
  dtype?: "f32" | "f16";
}

/** What is absent comes from the preset, or with `from` from the defaults for fine-tuning. */
export interface TrainOptions extends SourceOptions {
  /** For errors, such as the name of the text's file. */
  name?: string;
  /** A model to fine-tune. Without it, a new one learns with one token for each character. */
  from?: Source;
  preset?: "char-tiny" | "char-10m";
  layers?: number;
  heads?: number;
  width?: number;
  steps?: number;
  batch?: number;
  context?: number;
  learningRate?: number;
  warmup?: number;
  dropout?: number;
  seed?: number;
  /** Steps between evaluations on the last tenth of the text. The last step is always evaluated. */
  evaluateEvery?: number;
  /** The most that one evaluation scores; 0 means all. 4096 by default. */
  evaluationTokens?: number;
  /** The length of a sample to write at each evaluation. None by default. */
  sampleTokens?: number;
  /** Called about ten times a second, or after each step if steps take longer. */
  onProgress?(progress: TrainProgress): void;
}

export interface TrainProgress {
  step: number;
  steps: number;
  /** The mean since the last report, in nats. */
  loss: number;
  tokensPerSecond: number;
  validationLoss?: number;
  sample?: string;
}

export interface Model {
  readonly info: ModelInfo;
  /** Yields text in whole characters, and returns the summary. Leaving the loop cancels. */
  generate(prompt: string, options?: GenerateOptions): AsyncGenerator<string, Generation>;
  /** A vector for each text, pooled, cut and normalised as sentence-transformers' files say. */
  embed(texts: string[], options?: EmbedOptions): Promise<Float32Array[]>;
  /** Scores a text of any length, in windows of the context that overlap by half. */
  surprise(text: string, options?: Cancellable): Promise<Surprise>;
  attention(text: string, options?: InspectOptions & { layer?: number }): Promise<Attention>;
  layerStates(text: string, options?: InspectOptions): Promise<LayerStates>;
  /** The files of a Hugging Face folder, which `load` and the command line open. */
  save(): Promise<File[]>;
  /** Lets other models and runs use this one's GPU memory. */
  release(): Promise<void>;
}

export interface ModelInfo {
  parameters: number;
  layers: number;
  heads: number;
  width: number;
  context: number;
  vocabulary: number;
}

export interface GenerateOptions extends Cancellable {
  /** 128 by default. */
  maxTokens?: number;
  /** 1 by default; 0 always takes the most likely token. */
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  seed?: number;
  /** The text ends just before the first of these. */
  stop?: string[];
}

export interface Generation {
  text: string;
  ids: number[];
  stopReason: "length" | "end_token" | "stop_string";
}

export interface EmbedOptions extends Cancellable {
  /** Puts the model's prompt for queries, if it has one, before each text. */
  isQuery?: boolean;
  /** Keeps only the start of each vector. */
  dimensions?: number;
}

export interface InspectOptions extends Cancellable {
  /** Reads only this many of the first tokens, and never more than the model's context. */
  maxTokens?: number;
}

export interface Tokens {
  /** Each token's text. A character that spans several tokens goes to the last of them. */
  tokens: string[];
}

export interface Surprise extends Tokens {
  /** Each token's negative log probability. NaN for the first, which nothing predicts. */
  nats: Float32Array;
}

export interface Attention extends Tokens {
  /** For each head, the weights `[query, key]` in row-major order. */
  heads: Float32Array[];
}

export interface LayerStates extends Tokens {
  /** The embeddings, then each layer's output, each `[token, width]` in row-major order. */
  states: Float32Array[];
}
