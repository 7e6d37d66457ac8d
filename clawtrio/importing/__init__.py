"""`clawtrio import openclaw`. It builds a whole state directory beside ours, and then swaps the two.

run            the steps in their order
finding        where OpenClaw's folder is, and whether to offer it
running        whether OpenClaw runs
source         its folder and databases, which are only read
stage          the new directory, and the swap;  `in_place` swaps inside a mount point
settings       the config, `.env` and paths;  `defaults` keeps OpenClaw's behaviour where ours differs
workspaces, keys, access, jobs, conversations (with `stores`, `transcripts` and `shared_session`),
               unanswered, leftovers
merge          what a second import keeps of our side
"""
