import { expect, test } from "vitest";
import * as z from "zod/v4";

test("defaulted tags route tagged input", () => {
  const cat = z.object({ kind: z.literal("cat").default("cat"), lives: z.number() });
  const dog = z.object({ kind: z.literal("dog").default("dog"), name: z.string() });
  const eel = z.object({ kind: z.literal("eel").default("eel"), volts: z.number() });
  const pet = z.discriminatedUnion("kind", [cat, dog, eel]);
  expect(pet.parse({ kind: "cat", lives: 9 })).toEqual({ kind: "cat", lives: 9 });
  expect(pet.parse({ kind: "dog", name: "Rex" })).toEqual({ kind: "dog", name: "Rex" });
  expect(pet.safeParse({ kind: "dog", lives: 9 }).success).toBe(false);
  expect(pet.safeParse({ lives: 9, name: "Rex", volts: 600 }).success).toBe(false);

  const oneDefault = z.discriminatedUnion("kind", [cat, z.object({ kind: z.literal("fox") })]);
  expect(oneDefault.parse({ lives: 1 })).toEqual({ kind: "cat", lives: 1 });
  expect(() => z.discriminatedUnion("kind", [cat, cat.extend({})]).safeParse({ kind: "cat", lives: 1 })).toThrow();
});

test("a prefault that yields undefined keeps its key", async () => {
  const build = () => z.object({ a: z.string().transform(() => undefined).prefault("x"), b: z.number().optional() });
  expect(build().parse({})).toStrictEqual({ a: undefined });
  expect(await build().parseAsync({})).toStrictEqual({ a: undefined });
  expect(build().parse({}, { jitless: true })).toStrictEqual({ a: undefined });
  expect(z.compile(build()).parse({})).toStrictEqual({ a: undefined });
});

test("an oversized container is rejected before its elements", () => {
  let seen = 0;
  const item = z.number().refine(() => ++seen);
  const cases: [z.ZodType, unknown][] = [
    [z.array(item).max(2), [1, 2, "three"]],
    [z.array(item).length(2), [1, 2, 3]],
    [z.array(item).min(1).max(2), [1, 2, 3]],
    [z.set(item).max(1), new Set([1, "two"])],
    [z.map(z.string(), item).max(1), new Map([["a", 1], ["b", 2]])],
  ];
  for (const [schema, input] of cases) {
    expect(schema.safeParse(input).error?.issues.map((issue) => issue.code)).toEqual(["too_big"]);
  }
  expect(seen).toBe(0);
  expect(z.array(item).max(2).safeParse([1, "two"]).error?.issues[0].path).toEqual([1]);
  expect(z.array(item).overwrite((items) => items.slice(-1)).max(1).parse([4, 5, 6])).toEqual([6]);
});

test("a schema keeps the checks that it was made with", () => {
  const cases: [any, any, any, unknown, unknown][] = [
    [z.string, z.minLength(2), z.minLength(9), "abc", "a"],
    [z.coerce.string, z.minLength(2), z.minLength(9), "abc", "a"],
    [z.number, z.gte(2), z.gte(9), 3, 1],
    [z.coerce.number, z.gte(2), z.gte(9), 3, 1],
  ];
  for (const [factory, original, added, good, bad] of cases) {
    const checks = [original];
    const schema = factory({ checks });
    checks.push(added);
    expect(schema.max(50).safeParse(good).success).toBe(true);
    expect(schema.max(50).safeParse(bad).success).toBe(false);
  }
});
