// All that an SDK does inside a sandbox. The argument names the generation.
import './commands.mjs'
import './files.mjs'
import './watch.mjs'
import './git.mjs'
import './wire.mjs'
import './lifecycle.mjs'
