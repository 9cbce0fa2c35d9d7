import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: { include: ['page.ts'], testTimeout: 300_000, disableConsoleIntercept: true },
})
