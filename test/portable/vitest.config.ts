import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: { setupFiles: ['../support/cleanup.ts'], testTimeout: 120_000, hookTimeout: 240_000 },
})
