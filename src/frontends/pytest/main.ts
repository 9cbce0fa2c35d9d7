// The engine, as python/pytest_nccl starts it. Its one argument is the descriptor that leads to pytest.

import { Socket } from 'node:net'
import { holdForkServers } from '../../drivers/pytest/fork-servers.ts'
import { servePytest } from './serve.ts'

// pytest gets the same signal, and says when it has dealt with it.
process.on('SIGINT', () => {})
const release = holdForkServers()
await servePytest(new Socket({ fd: Number(process.argv[2]) }))
await release()
