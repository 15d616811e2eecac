import dv_processing as dv
import numpy as np

from evtrack.events import EVENT_DTYPE, join_events


def dv_store(events):
    store = dv.EventStore()
    for event in events.tolist():
        store.push_back(*event)
    return store


def dv_events(reader):
    return join_events(
        [batch.numpy().view(np.uint8).view(EVENT_DTYPE) for batch in iter(reader.getNextEventBatch, None)]
    )
