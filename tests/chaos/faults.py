"""Kills, pauses and stops the replicas and Postgres. Faults on different targets overlap."""

import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

LEASE_SECONDS = 2

# Dealt in a shuffled order, so that even a short run meets every kind.
_DECK = ["kill -9"] * 3 + ["SIGSTOP"] * 4 + ["SIGTERM", "Postgres crash", "Postgres restart"]
_AIM_SECONDS = 2


class Storm:
    def __init__(self, rng, replicas, postgres, sim):
        self.dealt = Counter()
        self._rng, self._replicas, self._postgres = rng, replicas, postgres
        self._aims = {}  # by replica: what to do when its next write arrives
        sim.on_request = self._on_request

    def blow(self, enough):
        """Deal faults until `enough()`. Returns with everything up again."""
        rng, turns, under_way = self._rng, cycle(self._replicas), {}
        with ThreadPoolExecutor(len(self._replicas) + 1) as pool:
            for kind in self._kinds():
                if enough():
                    break
                target = "postgres" if kind.startswith("Postgres") else next(turns)
                if target in under_way:
                    under_way[target].result()
                # A pause may be shorter or longer than a lease.
                seconds, aimed = rng.uniform(0.1, 2.5) * LEASE_SECONDS, rng.random() < 0.5
                under_way[target] = pool.submit(self._deal, kind, target, seconds, aimed)
                self.dealt[kind] += 1
                time.sleep(rng.uniform(1, 3))
            for fault in under_way.values():
                fault.result()

    def _kinds(self):
        while True:
            yield from self._rng.sample(_DECK, len(_DECK))

    def _deal(self, kind, target, seconds, aimed):
        if target == "postgres":
            self._postgres.stop("immediate" if kind == "Postgres crash" else "fast")
            time.sleep(seconds / 2)
            self._postgres.start()
            return
        replica = self._replicas[target]
        number = {"kill -9": signal.SIGKILL, "SIGSTOP": signal.SIGSTOP, "SIGTERM": signal.SIGTERM}[kind]
        assert replica.process.poll() is None, f"{target} exited by itself, with {replica.process.returncode}"
        self._signal(target, number, aimed)
        if kind == "SIGSTOP":
            time.sleep(seconds)
            replica.process.send_signal(signal.SIGCONT)
            return
        status = replica.process.wait(120)
        assert status == (0 if kind == "SIGTERM" else -number), f"{target} exited with {status} on {kind}"
        replica.launch()
        replica.wait_until()

    def _signal(self, target, number, aimed):
        """An aimed signal lands while a device has one of that replica's writes and has not answered."""
        sent = threading.Event()

        def send():
            self._replicas[target].process.send_signal(number)
            sent.set()

        self._aims[target] = send
        sent.wait(_AIM_SECONDS if aimed else 0)
        self._fire(target)
        sent.wait()

    def _on_request(self, request):
        if request.write:
            self._fire(request.headers["X-Replica"])

    def _fire(self, target):
        if send := self._aims.pop(target, None):
            send()
