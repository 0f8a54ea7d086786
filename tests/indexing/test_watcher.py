"""A served library, which learns of changes from file-system events."""

import shutil
import threading

import pytest
from polling import wait_until

from sketchseek.indexing.watcher import watch_directories

pytestmark = pytest.mark.slow


def test_labels_follow_a_copied_directory_a_swap_and_a_reused_name(library, sample_models, model_directory):
    sources = {class_name: path for path, class_name in sample_models.items() if path.suffix == ".stl"}
    first_class, second_class, third_class = list(sources)[:3]
    old_directory, new_directory = model_directory / "old", model_directory / "new"
    old_directory.mkdir()
    labels = {
        shutil.copyfile(sources[name], old_directory / f"{name}.stl"): name for name in (first_class, second_class)
    }
    library.add(model_directory)
    library.label(labels)

    def wait_for_labels(expected_labels):
        def get_labels():
            return {model.path: model.label for model in library.models().models}

        wait_until(lambda: get_labels() == {str(path): label for path, label in expected_labels.items()}, 60)

    stop_event = threading.Event()
    thread = threading.Thread(target=watch_directories, args=(library.indexer, lambda: None, stop_event))
    thread.start()
    try:
        shutil.copytree(old_directory, new_directory)
        first, second, third = (new_directory / f"{name}.stl" for name in (first_class, second_class, third_class))
        wait_for_labels(labels | {first: first_class, second: second_class})
        shutil.rmtree(old_directory)
        wait_for_labels({first: first_class, second: second_class})

        for source, target in [(first, third), (second, first), (third, second)]:
            source.rename(target)
        wait_for_labels({first: second_class, second: first_class})

        first.rename(third)
        shutil.copyfile(sources[third_class], first)
        wait_for_labels({first: "", second: first_class, third: second_class})

        shutil.rmtree(new_directory)
        wait_for_labels({})
    finally:
        stop_event.set()
        thread.join()
