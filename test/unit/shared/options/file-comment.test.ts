import { expect, test } from 'vitest'
import { JAVASCRIPT } from '../../../../src/shared/options/comments.ts'
import {
  findIgnoredComments,
  readWorldSizeComment,
  WORLD_SIZE,
} from '../../../../src/shared/options/file-comment.ts'

const warningsOf = (source) => findIgnoredComments(source, [WORLD_SIZE], JAVASCRIPT)

test.for([
  '// @nccl-world-sise 3',
  '// nccl-world-size 3',
  '// nccl-world-size: gpus, one each',
  '// @ncl-wrold-size 3',
  '// @nccl–world–size 3',
  '// @ nccl-world-size 3',
  '// @world-size 3',
  '// @vitest-nccl-world-size 3',
  '// @nccl-ranks 3',
  '// @nccl-world-size3',
  "import x from 'x' // @nccl-world-size 3",
  'const url = /["\']/ /* @nccl-world-size 3 */',
  '/** Tests of the ring. @nccl-world-size 3 */',
  '// @vitest-environment node @nccl-world-size 3',
  '/*\r\n  @nccl-world-size 3\r\n*/',
])('%j is not read, and gets a warning with the right form', (comment) => {
  const source = `const text = \`\n\`\n${comment}\n`
  expect(readWorldSizeComment(source)).toBeUndefined()
  expect(warningsOf(source)).toEqual([
    {
      line: comment.includes('\n') ? 4 : 3,
      warning: expect.stringContaining('Write `// @nccl-world-size 4` on a line of its own'),
    },
  ])
})

test.for(['3, 4', '3 4', '3 or gpus', '3 - 8', '3 * 2'])('of %j the first counts', (values) => {
  const source = `// @nccl-world-size ${values}`
  expect(readWorldSizeComment(source)).toBe(3)
  expect(warningsOf(source)).toEqual([
    { line: 1, warning: expect.stringMatching(/^Only 3 counts/) },
  ])
})

test.for([
  '// @nccl-world-size 4',
  '/** @nccl-world-size 4 (2 for each node) */',
  "const text = '// @nccl-world-sise 4'",
  'const text = `\n// nccl-world-size 4\nx // @nccl-world-size 4`',
  '// Add @nccl-world-size 4 to run this on more ranks.',
  '// `@nccl-world-size 4` would be slower',
  '// NCCL world size 4 is the smallest with two rings',
  '// nccl-world-size is not needed here',
  '// world size 4',
  '// // @nccl-world-size 4',
  '/** @param worldSize 4 at most */',
])('%j gets no warning', (source) => expect(warningsOf(source)).toEqual([]))
