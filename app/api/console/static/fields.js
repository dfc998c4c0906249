// Form fields made from a JSON Schema. They only help with typing: the gateway checks the arguments.

import { field, h, select } from "./dom.js";
import { isObject, json, parse, plain } from "./format.js";

/** Returns the fields, and `read()` for the arguments. Those in `fixed` are given, not asked for. */
export function fieldsOf(schema, fixed = {}) {
  const properties = Object.entries(schema.properties ?? {}).filter(([name]) => !Object.hasOwn(fixed, name));
  const fields = properties.map(([name, property]) =>
    fieldOf(name, simplified(property, schema), schema.required?.includes(name)),
  );
  const others = takesOthers(schema) && fieldOf("Other arguments", { type: "object" }, false);
  return {
    elements: [...fields, others].filter(Boolean).map((each) => each.element),
    read() {
      const rest = others ? (others.read() ?? {}) : {};
      if (!isObject(rest)) throw new Error("Other arguments must be a JSON object.");
      const given = fields.map((each) => [each.name, each.read()]).filter(([, value]) => value !== undefined);
      return { ...rest, ...Object.fromEntries(given), ...fixed };
    },
  };
}

function takesOthers(schema) {
  const openings = [
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
  ];
  const undescribed = schema.required?.some((name) => !Object.hasOwn(schema.properties ?? {}, name));
  return undescribed || openings.some((keyword) => schema[keyword]);
}

/** Sees through "this or null" and a local reference, which is how Python's types come out. */
function simplified(property, root) {
  const choices = property.anyOf?.filter((each) => each.type !== "null");
  const own = choices?.length === 1 ? { ...choices[0], ...property } : property;
  const steps = own.$ref?.startsWith("#/") ? own.$ref.split("/").slice(1) : null;
  const whole = { ...steps?.reduce((part, step) => part?.[step], root), ...own };
  const types = [whole.type].flat().filter((type) => type !== "null");
  return { ...whole, type: types.length === 1 ? types[0] : undefined };
}

function fieldOf(name, schema, required) {
  const [control, convert, kind] = controlOf(schema);
  control.required = Boolean(required);
  const usual = "default" in schema ? `default ${json(schema.default)}` : !required && "optional";
  const hint = [schema.description, kind, usual].filter(Boolean).join(" · ");
  const read = () => {
    try {
      return control.value === "" ? undefined : convert(control.value);
    } catch {
      throw new Error(`${name} is not valid JSON.`);
    }
  };
  return { name, read, element: field(name, control, hint) };
}

// Nothing is chosen beforehand: a switch left alone must not mean "off".
function controlOf(schema) {
  const choices =
    schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);
  if (choices) {
    const options = choices.map((choice, index) => [index, plain(choice) || '""']);
    return [select({}, [["", "Choose…"], ...options]), (index) => choices[index]];
  }
  if (schema.type === "integer" || schema.type === "number") {
    const whole = schema.type === "integer";
    const min = whole && typeof schema.minimum === "number" ? Math.ceil(schema.minimum) : schema.minimum;
    const [low, high] = [min, schema.maximum].map((limit) => limit !== undefined && json(limit));
    const input = h("input", { type: "number", step: whole ? 1 : "any", min: low, max: high });
    return [input, number, range(schema)];
  }
  if (schema.type === "string") return [h("input", { autocomplete: "off", spellcheck: "false" }), String];
  return [h("textarea", { rows: 2, spellcheck: "false" }), parse, `JSON ${schema.type ?? "value"}`];
}

function number(text) {
  return /^-?\d+$/.test(text) ? parse(String(BigInt(text))) : Number(text);
}

function range({ type, minimum, maximum, exclusiveMinimum, exclusiveMaximum }) {
  const limits = Object.entries({
    from: minimum,
    above: exclusiveMinimum,
    "up to": maximum,
    below: exclusiveMaximum,
  });
  const given = limits
    .filter(([, limit]) => limit !== undefined)
    .map(([word, limit]) => `${word} ${json(limit)}`);
  return [type, ...given].join(" ");
}
