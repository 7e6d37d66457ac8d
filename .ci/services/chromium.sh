# The browser for tests/tools/browser, which find it on PATH. Sourced by .ci/run.

apt_install chromium
