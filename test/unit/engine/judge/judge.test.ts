import { readdirSync } from 'node:fs'
import { inspect } from 'node:util'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { judge } from '../../../../src/engine/judge/judge.ts'
import { readTrace, replay } from './replay.ts'

const pass = (ranks = 2, rest = {}) => ({
  kind: undefined,
  ranks: Array(ranks).fill('pass').join(),
  ...rest,
})
const fail = (kind, ranks, message) => ({ kind, ranks, message })
const ofRank1 = (kind, message) => fail(kind, 'blocked,fail', message)

const LEFT_WAITING = /It left rank 0 waiting in all_reduce\(4 × float32, sum\) on 'world'/
const GAVE_UP = /^\[rank 1\] A call of rank 0 gave up waiting/
const NEVER_MADE = /^\[rank 1\] rank 1 finished without making the call that rank 0 waits in/
const IN_FLIGHT = /^\[rank 1\] .*\nIt was still in flight, in an except or finally block/
const DTYPES = /rank 0 +all_reduce\(4 × float32, sum\).*\n +rank 1 +all_reduce\(4 × int32, sum\)/
const ABORTED = /^only because a call raised or a group was aborted/
const HUNG = /timed out in \d+ms.*\n +rank 0 +waiting for rank 1 in all_reduce/

/** By trace, the verdict on each round in which a rank made a call, failed or was skipped. */
const VERDICTS = {
  'ranks-failures': [
    pass(),
    fail('assertion', 'pass,fail', /At index 1 diff: 1 != 0/),
    pass(),
    ofRank1('assertion', LEFT_WAITING),
    pass(),
    ofRank1('assertion', LEFT_WAITING),
    pass(),
    ofRank1('crash', /SIGSEGV.*\nPython stack:\n +test_failures.py:47 in test_segfault/),
    fail('mismatch', 'fail,fail', DTYPES),
    ofRank1('timeout', HUNG),
    ofRank1('error', IN_FLIGHT),
    ofRank1('deadlock', NEVER_MADE),
    ofRank1('assertion', /It left rank 0 waiting in new_group\(\[0, 1\]\)/),
    ofRank1('timeout', GAVE_UP),
    ofRank1('assertion', /It left rank 0 waiting in all_gather/),
    pass(),
  ],
  'ranks-posted': [pass(), pass()],
  'ranks-posted-never-sent': [
    pass(),
    pass(),
    fail('deadlock', 'pass,fail', /recv\(2 × float32, from 1\).*has no match on rank 1/),
  ],
  'children-spawned': [
    pass(),
    ofRank1('error', LEFT_WAITING),
    ofRank1('crash', /killed by SIGSEGV/),
    fail('mismatch', 'fail,fail', DTYPES),
    ofRank1('deadlock', NEVER_MADE),
    ofRank1('timeout', HUNG),
    pass(2, { note: /^rank 1 exited with status 1$/ }),
  ],
  'children-harnesses': [
    ofRank1('assertion', /^\[rank 1\] cause/),
    pass(),
    fail('crash', 'pass,fail', /killed by SIGSEGV/),
    { kind: undefined, ranks: 'pass,skip', note: /^skipped by rank 1/ },
    pass(),
    pass(),
    ofRank1('assertion', /^\[rank 1\] cause/),
    pass(),
  ],
  'children-own-timeout': [ofRank1('timeout', GAVE_UP)],
  'launch-finally': [ofRank1('error', IN_FLIGHT)],
  'launch-own-timeout': [ofRank1('timeout', GAVE_UP)],
  'launch-early-exit': [ofRank1('deadlock', NEVER_MADE)],
  'launch-wait': [ofRank1('timeout', HUNG)],
  'launch-past-the-hook': [pass(2, { lost: ['groupsUnknown'] })],
  'launch-reconfigured': [pass(3, { lost: ['groupsUnknown'] })],
  'nccl-abort': [pass(3, { note: ABORTED })],
  'nccl-aborted-call': [pass(2, { note: ABORTED })],
  'nccl-calls': [
    fail('mismatch', 'pass,fail', /rank 1 +all_reduce\(24 × float32, sum, channels_last\)/),
    pass(),
    pass(),
    fail('mismatch', 'fail,fail', /rank 1 +broadcast\(4 × int32, root 0\)/),
    { kind: undefined, ranks: 'skip,skip', note: /^not run: needs InfiniBand$/ },
  ],
  'nccl-mesh': [pass(4)],
  'nccl-missing-call': [ofRank1('deadlock', NEVER_MADE)],
  'nccl-posted': [pass(), pass()],
  'nccl-shrink': [pass(3)],
  'nccl-splits': [pass(3)],
  'nccl-watchdog': [ofRank1('timeout', GAVE_UP)],
}

function summarize(rounds) {
  // Each is read at once, since the next round goes on with the same jobs.
  return Array.from(rounds, ({ state, judgement: { verdict, lostChecks } }) => {
    const { cause, ranks, errors, note } = verdict
    const hasCalls = state.evidence?.log.of(0).length > 0
    if (!hasCalls && verdict.state === 'pass' && !note && lostChecks.length === 0) return []
    return {
      kind: cause?.kind,
      ranks: ranks.map((each) => each.state).join(),
      message: errors[0]?.message,
      note,
      lost: lostChecks.map(({ code }) => code),
    }
  }).flat()
}

const matching = ({ kind, ranks, message, note, lost = [] }) => ({
  kind,
  ranks,
  message: message && expect.stringMatching(message),
  note: note && expect.stringMatching(note),
  lost,
})

test('every trace has its verdicts here', () => {
  const names = readdirSync(new URL('traces', import.meta.url)).map((file) => file.slice(0, -5))
  expect(names.sort()).toEqual(Object.keys(VERDICTS).sort())
})

describe.for(Object.entries(VERDICTS))('%s', ([name, verdicts]) => {
  const trace = readTrace(name)

  test('has the right verdicts', () => {
    expect(summarize(replay(trace))).toEqual(verdicts.map(matching))
  })

  test('has them in whatever order its processes are heard', () => {
    const lowestFirst = () => 0
    const highestFirst = (count) => count - 1
    for (const pick of [lowestFirst, highestFirst])
      expect(summarize(replay(trace, pick))).toEqual(verdicts.map(matching))
    fc.assert(
      fc.property(fc.infiniteStream(fc.nat()), (choices) => {
        const pick = (count) => choices.next().value % count
        expect(summarize(replay(trace, pick))).toEqual(verdicts.map(matching))
      }),
      { numRuns: 50 },
    )
  })

  test('is the same after it has been judged', () => {
    const dump = (value) => inspect(value, { depth: Infinity, maxArrayLength: Infinity })
    const judgeTwice = (state, round) => {
      const before = dump([state, round])
      const judgement = judge(state, round)
      expect(judge(state, round)).toEqual(judgement)
      expect(dump([state, round])).toBe(before)
      return judgement
    }
    expect(summarize(replay(trace, undefined, judgeTwice))).toEqual(verdicts.map(matching))
  })
})

test('a rank that its launcher has killed and not waited for is not shown as passed', () => {
  const trace = readTrace('children-spawned')
  const round = trace[0].rounds[2]
  const [, end] = round.events.find(([, { ending }]) => ending?.signal === 'SIGTERM')
  end.ending = undefined
  // On NCCL it still waits, and has not raised for the loss of its peer.
  round.events = round.events.filter(([, { type, pid }]) => type !== 'failed' || pid !== end.pid)
  round.judgedAfter--
  expect(summarize(replay(trace))).toEqual(VERDICTS['children-spawned'].map(matching))
})
