from aiokafka import TopicPartition

from streams.transport.kafka import group


def test_a_backlog_is_as_old_as_its_oldest_sighting(monkeypatch):
    ages = group.BacklogAges()

    def age(second, committed, end):
        monkeypatch.setattr(group.time, "monotonic", lambda: second)
        return ages.seconds_by_topic({TopicPartition("clicks", 0): range(committed, end)})["clicks"]

    assert [age(0, 0, 10), age(2, 10, 20), age(4, 20, 30)] == [0, 0, 0]  # busy, and keeping up
    assert [age(6, 25, 40), age(8, 25, 50), age(10, 35, 60)] == [2, 4, 4]
    assert [age(second, 35, 60) for second in range(12, 2007)][-1] == 2000
    assert [age(2008, 0, 5), age(2010, 5, 5)] == [0, 0]  # the topic was made anew
