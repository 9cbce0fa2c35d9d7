export const STYLE = `
:root { color-scheme: light dark; --page: #fff; --text: #1c2128; --dim: #59636e; --line: #d5dae0; --panel: #f5f7f9; --link: #0a5fc4;
  --pass: #17702f; --pass-bg: #d9f4df; --fail: #b3202c; --fail-bg: #ffe4e3; --blocked: #7d5400; --blocked-bg: #fff1c7; --skip-bg: #e9ecef;
  --caveat: #5b2fb3; --caveat-bg: #efe7ff }
@media (prefers-color-scheme: dark) { :root { --page: #11151b; --text: #e3e9f0; --dim: #9aa4b0; --line: #333b46; --panel: #1a2029; --link: #6cb0ff;
  --pass: #6bd584; --pass-bg: #14311d; --fail: #ff9b96; --fail-bg: #481a1d; --blocked: #ecc65c; --blocked-bg: #3a2e0c; --skip-bg: #272e38;
  --caveat: #c9b0ff; --caveat-bg: #2c2050 } }
* { box-sizing: border-box } [hidden] { display: none !important }
body { margin: 0 auto; padding: 1.25rem; max-width: 76rem; background: var(--page); color: var(--text); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.35rem; margin: 0 0 .6rem } h2 { font-size: 1.1rem; margin: 1.6rem 0 .5rem } h4 { margin: .8rem 0 .3rem } h4 small { font-weight: normal }
.why { display: block; margin-top: .3rem; font-size: 1rem; color: var(--fail) }
p { margin: .3rem 0 } a { color: var(--link) } small, .dim { color: var(--dim) } summary { cursor: pointer; padding: .2rem 0 }
pre, code, .frames { font: 12.5px/1.45 ui-monospace, monospace } code { white-space: pre-wrap }
pre { margin: .3rem 0; padding: .6rem .8rem; white-space: pre-wrap; background: var(--panel); border-radius: 6px }
pre.table { white-space: pre; overflow-x: auto }
.error { margin: .4rem 0; padding: .6rem .8rem; background: var(--panel); border-left: 3px solid var(--fail); border-radius: 6px }
.error pre { margin: 0; padding: 0 } .frames { margin-top: .4rem; padding-left: 1rem } .frames summary { padding: 0 }
.added { color: var(--fail) } .removed { color: var(--pass) }
.command { display: flex; gap: .5rem; align-items: center } .command pre { flex: 1; min-width: 0 }
/* A reversed column starts out scrolled to its end. */
.output { display: flex; flex-direction: column-reverse; max-height: 20rem; overflow: auto; border-radius: 6px } .output pre { flex: none; margin: 0 }
.scroll { overflow-x: auto; margin-bottom: .3rem } table { border-collapse: collapse; overflow-wrap: normal }
.calls table, #environment td { overflow-wrap: anywhere } .matrix td a { color: inherit } .calls td { min-width: 9rem }
th, td { padding: .25rem .6rem; border: 1px solid var(--line); text-align: left; vertical-align: top }
thead th { background: var(--panel) } tbody th { font-weight: normal } .number { color: var(--dim); font-size: 12px } .number::after { content: '.' }
.differs > :not(.uninvolved) { background: var(--blocked-bg) } .parting th { color: var(--fail); font-weight: 600; border-top: 2px solid var(--fail) }
.badge, .chip, .tag { padding: .05rem .45rem; border-radius: 4px } .badge, .tag { font-weight: 600; white-space: nowrap } .chip { font-size: 12px }
span[data-state], .skip { color: var(--dim); background: var(--skip-bg) }
span[data-state=pass], .pass, .passed { color: var(--pass); background: var(--pass-bg) } span[data-state=fail], .fail, .failed { color: var(--fail); background: var(--fail-bg) }
span:is([data-state=blocked], [data-state=flaky], [data-state=interrupted], [data-state='not run']), .blocked, .running, .interrupted { color: var(--blocked); background: var(--blocked-bg) }
.warning, .caveat, #selection { padding: .35rem .7rem; background: var(--blocked-bg); border-radius: 6px; white-space: pre-wrap } #selection { background: var(--panel) }
.caveat, .tag { color: var(--caveat); background: var(--caveat-bg) } .caveat { border-left: 4px solid; font-size: 15px } .caveat b { margin-right: .3rem }
#tests { min-height: 100vh } #tests h2 { padding-top: .5rem }
.tools { display: flex; flex-wrap: wrap; gap: .5rem; align-items: center; margin-bottom: .5rem }
input, button, #states a { padding: .3rem .6rem; font: inherit; color: inherit; background: var(--panel); border: 1px solid var(--line); border-radius: 6px }
input { flex: 1 1 14rem } button { cursor: pointer; white-space: nowrap } #states { display: flex; flex-wrap: wrap; gap: .3rem }
#states a { text-decoration: none; white-space: nowrap } #states span { color: var(--dim) } #states [aria-current] { border-color: var(--link); box-shadow: 0 0 0 1px var(--link) }
.row { display: flex; gap: .2rem .7rem; align-items: baseline; padding: .3rem .2rem; border-bottom: 1px solid var(--line) }
a.row { color: inherit; text-decoration: none } a.row:hover, .open > .row { background: var(--panel) }
.row .badge { flex: none; min-width: 3.6rem; text-align: center } .title { flex: 1; min-width: 0 } .title small { display: block }
a.row .title small { overflow: hidden; text-overflow: ellipsis; white-space: nowrap } .row > small { white-space: nowrap }
.ranks { display: flex; flex-wrap: wrap; gap: 3px; justify-content: end; align-items: baseline; max-width: 40% } .time { min-width: 3.6rem; text-align: right }
.body > .dim:last-child { margin-top: .8rem } .body { padding: .2rem 0 1rem 1rem; border-bottom: 1px solid var(--line) } .pages { display: flex; gap: 1rem; margin-top: .6rem; align-items: baseline }
@media (max-width: 40rem) { body { padding: .7rem } .body { padding-left: 0 } a.row { flex-wrap: wrap } a.row .title { flex-basis: 70% }
  .ranks { max-width: none; margin-left: 4.3rem; justify-content: start } .time { min-width: 0 } }
`
