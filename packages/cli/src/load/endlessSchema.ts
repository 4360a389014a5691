/**
 * A list of records that no reply of `tokens` tokens can finish, so that it is as long as one without a schema. Each value
 * is short, or a model could stay inside one string. No two clients have the same schema.
 */
export function endlessSchema(client: number, tokens: number): object {
  const properties = {
    [`id${client}`]: { type: "integer", minimum: 0, maximum: 99_999 },
    name: { type: "string", maxLength: 40 },
    kind: { enum: ["book", "film", "song"] },
    price: { type: "number", minimum: 0, maximum: 1000, multipleOf: 0.01 },
    tags: { type: "array", items: { type: "string", maxLength: 16 }, maxItems: 3 },
    inStock: { type: "boolean" },
  };
  const items = { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
  return { type: "array", items, minItems: tokens };
}
