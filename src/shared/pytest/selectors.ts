// Which of pytest's arguments only choose cases. Those run no code, so a rerun takes them from any report.

const SELECTOR = /^(?:(-[km])=?|(--(?:deselect|ignore|ignore-glob))(?:=|$))(.*)$/s

/** Each selector becomes one word with its value, which pytest can then never read as an option or as a file of them. */
export function splitSelectors(args: string[]): { selectors: string[]; others: string[] } {
  const [words, selectors, others]: [string[], string[], string[]] = [[...args], [], []]
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, short, flag = short, attached] = SELECTOR.exec(word) ?? []
    const value = word === flag ? words.shift() : attached
    if (value === undefined) others.push(word)
    else selectors.push(`${flag}=${value}`)
  }
  return { selectors, others }
}
