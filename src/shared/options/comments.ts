// The comments of a source file, apart from its strings.

import jsTokens from 'js-tokens'

/** One line of a comment. */
export interface CommentLine {
  /** From 1. */
  line: number
  /** Without the marks that make it a comment. */
  text: string
}

/** How a language writes comments. */
export interface CommentSyntax {
  /** What begins a comment on a line of its own, as messages show it. */
  mark: string
  /** Matches all that may stand on a line before a setting. */
  opening: RegExp
  commentsOf(source: string): Iterable<CommentLine>
}

export const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/

export const JAVASCRIPT: CommentSyntax = {
  mark: '//',
  opening: /^\s*(?:\/\/+|\/\*+|\*)\s*/,
  *commentsOf(source) {
    let line = 1
    for (const { type, value } of jsTokens(source)) {
      const lines = value.split(LINE_BREAK)
      if (type === 'SingleLineComment' || type === 'MultiLineComment')
        for (const [index, text] of lines.entries())
          yield { line: line + index, text: text.replace(/^\s*[/*!]+|\*+\/$/g, '').trim() }
      line += lines.length - 1
    }
  },
}

/** A string of any kind, or a comment. */
const PYTHON_TOKEN = /("""|''')(?:\\[^]|[^\\])*?\1|(["'])(?:\\[^]|[^\\\n])*?\2|#.*|\r\n|[\n\r]/g

export const PYTHON: CommentSyntax = {
  mark: '#',
  opening: /^\s*#+\s*/,
  *commentsOf(source) {
    let line = 1
    for (const [token] of source.matchAll(PYTHON_TOKEN)) {
      if (token.startsWith('#')) yield { line, text: token.replace(/^#+/, '').trim() }
      line += token.split(LINE_BREAK).length - 1
    }
  },
}

export function syntaxOf(file: string): CommentSyntax {
  return file.endsWith('.py') ? PYTHON : JAVASCRIPT
}
