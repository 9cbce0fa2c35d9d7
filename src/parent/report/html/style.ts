export const STYLE = `
:root { color-scheme: light dark; --page: #fff; --text: #1c2128; --dim: #59636e; --line: #d5dae0; --panel: #f5f7f9; --link: #0a5fc4;
  --pass: #17702f; --pass-bg: #d9f4df; --fail: #b3202c; --fail-bg: #ffe4e3; --blocked: #7d5400; --blocked-bg: #fff1c7; --skip-bg: #e9ecef }
@media (prefers-color-scheme: dark) { :root { --page: #11151b; --text: #e3e9f0; --dim: #9aa4b0; --line: #333b46; --panel: #1a2029; --link: #6cb0ff;
  --pass: #6bd584; --pass-bg: #14311d; --fail: #ff9b96; --fail-bg: #481a1d; --blocked: #ecc65c; --blocked-bg: #3a2e0c; --skip-bg: #272e38 } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 1.25rem; max-width: 76rem; background: var(--page); color: var(--text); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.35rem; margin: 0 0 .4rem } h2 { font-size: 1.1rem; margin: 1.6rem 0 .5rem } h3 { font-size: 1rem } h4 { margin: .8rem 0 .3rem }
p { margin: .3rem 0 } a { color: var(--link) } small, .dim { color: var(--dim) }
pre, code { font: 12.5px/1.45 ui-monospace, monospace } code { white-space: pre-wrap }
pre { margin: .3rem 0; padding: .6rem .8rem; max-height: 28rem; overflow: auto; background: var(--panel); border-radius: 6px }
pre.error { border-left: 3px solid var(--fail) } pre.command { white-space: pre-wrap; user-select: all }
.added { color: var(--fail) } .removed { color: var(--pass) }
.scroll { overflow-x: auto } table { border-collapse: collapse; overflow-wrap: normal }
th, td { padding: .25rem .6rem; border: 1px solid var(--line); text-align: left; vertical-align: top }
thead th { background: var(--panel) } tbody th { font-weight: normal }
.differs > * { background: var(--blocked-bg) } .parting th { color: var(--fail); font-weight: 600; border-top: 2px solid var(--fail) }
.badge { padding: .05rem .45rem; border-radius: 4px; font-weight: 600; white-space: nowrap }
.pass, .passed { color: var(--pass); background: var(--pass-bg) } .fail, .failed { color: var(--fail); background: var(--fail-bg) }
.blocked, .running, .interrupted { color: var(--blocked); background: var(--blocked-bg) } .skip, .todo { color: var(--dim); background: var(--skip-bg) }
.warning { padding: .35rem .7rem; background: var(--blocked-bg); border-radius: 6px; white-space: pre-wrap }
.tools { display: flex; flex-wrap: wrap; gap: .5rem; align-items: center; margin-bottom: .5rem }
input, select, button { padding: .3rem .6rem; font: inherit; color: inherit; background: var(--panel); border: 1px solid var(--line); border-radius: 6px }
input { flex: 1 1 12rem } #more { margin-top: .6rem }
.row { display: flex; gap: .7rem; align-items: baseline; padding: .3rem .2rem; border-bottom: 1px solid var(--line) }
summary.row { cursor: pointer } summary.row:hover, [open] > summary.row { background: var(--panel) }
.row .badge { flex: none; width: 3.2rem; text-align: center } .title { flex: 1 }
.cells { display: flex; flex-wrap: wrap; gap: 2px; max-width: 50% } .cells span { width: 1.6rem; text-align: center; border-radius: 3px }
.body { padding: .2rem 0 1rem 1rem; border-bottom: 1px solid var(--line) }
`
