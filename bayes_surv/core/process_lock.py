"""The lock on what all threads share: the warning filters, and matplotlib's settings and figures.

Code that changes one of these and then restores it must hold the lock. Otherwise a second thread
takes the changed state for the original, and restores that.
"""

from threading import RLock

PROCESS_LOCK = RLock()
