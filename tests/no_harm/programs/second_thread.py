"""One thread does the work and another crashes, while the main thread waits for all that there are.

$ python $PROGRAM
"""

import logging
import threading

import probe


class Batch:
    pass


class Trainer(threading.Thread):
    def run(self):
        self.model, batch = Batch(), Batch()
        probe.stand_still()
        logging.warning("trained on %s", batch)


def upload():
    checkpoint = Batch()
    raise ConnectionError(f"cannot upload {checkpoint}")


def main():
    Trainer().start()
    threading.Thread(target=upload).start()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()


main()
probe.look("after the threads")
