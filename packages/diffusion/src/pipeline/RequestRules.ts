/** What a request leaves to the model. */
export interface Defaults {
  readonly steps: number;
  readonly guidance: number;
  readonly maxTextTokens: number;
}

/** What a model takes in a request. */
export interface RequestRules {
  /** The model's, for messages. */
  readonly name: string;
  readonly defaults: Defaults;
  /**
   * An embedded guidance is an input of the transformer. A classifier-free one, above 1, runs a negative prompt too.
   */
  readonly guidance: "none" | "embedded" | "classifier-free";
  /** Whether each token's guided velocity is shrunk to at most the norm of its unguided one. */
  readonly boundsGuidance?: boolean;
  /** Whether the transformer reads an `image`'s tokens beside the noisy ones. */
  readonly edits: boolean;
  /** An edit model with this takes up to as many images, or none, each in its own proportions. Others need one. */
  readonly mostImages?: number;
  /** Of its pictures. Default: 3. */
  readonly channels?: 3 | 4;
  /** What a picture's sides are multiples of. Default: 16. */
  readonly sideStep?: number;
  /** Whether its noise levels are listed, so that it takes no other `steps`. */
  readonly hasFixedSteps?: boolean;
  /** The last axes of `promptEmbeds`, `pooledEmbeds` and `noise`. */
  readonly textWidth: number;
  readonly pooledWidth?: number | undefined;
  readonly latentWidth: number;
}
