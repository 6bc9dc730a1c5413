"""Downloads the servers that the tests run, so that CI can do it while kernels compile."""

from nextclick.stack import programs
from nextclick.stack.jars import kafka_jars
from tests.support.s3 import SEAWEED

if __name__ == "__main__":
    kafka_jars(programs.find(programs.JAVA))
    programs.find(programs.REDIS)
    programs.find(SEAWEED)
