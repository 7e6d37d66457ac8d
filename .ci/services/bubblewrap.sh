# bubblewrap, which confines the commands of members and guests. Sourced by .ci/run.

apt_install bubblewrap util-linux
