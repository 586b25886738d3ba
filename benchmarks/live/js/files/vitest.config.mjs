import { defineConfig } from "vitest/config";

const source = new URL("./src", import.meta.url).pathname;

export default defineConfig({
  resolve: { alias: [{ find: /^zod(?=$|\/)/, replacement: source }] },
});
