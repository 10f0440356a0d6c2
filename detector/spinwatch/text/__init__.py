"""Work on users' text: clean names, redact secrets, mask what always varies, and tell how alike two texts are.

Every pattern here takes linear time, on text of bounded length.
"""
