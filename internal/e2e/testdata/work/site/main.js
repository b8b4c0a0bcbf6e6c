document.body.textContent = 'first'

import.meta.hot?.accept()
