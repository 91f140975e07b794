"""The keys whose rows a stream of MySQL's or MariaDB's messages cannot settle without its positions.

A statement is stamped before its wait for a lock. So a key can be deleted at 10:00:00, inserted at 10:00:01, and
deleted again at 10:00:00. That last message is also just what a replay of the first would be.
"""


def keys_in_doubt(messages, table):
    """A key is in doubt from such a repeat until an update or a delete with a later time than all its changes before.

    An insert does not settle it: if that meets a row which should have gone, its delete looks like a shift of keys.
    """
    sent, contents, last_time, latest_time, in_doubt = set(), set(), {}, {}, set()
    for change in (message.change for message in messages if message.table == table and message.change):
        source, key = change["source"], (change["after"] or change["before"])["id"]
        place = (source["file"], source["pos"], source["row"], change["op"], repr(change["after"]), key)
        if change["op"] == "r" or place in sent:
            continue
        time = source["ts_ms"]
        content = (key, time, repr(change["after"]))
        if time > latest_time.get(key, 0):
            latest_time[key] = time
            if change["op"] != "c":
                in_doubt.discard(key)
        elif content in contents and time != last_time[key]:
            in_doubt.add(key)
        sent.add(place)
        contents.add(content)
        last_time[key] = time
    return in_doubt
