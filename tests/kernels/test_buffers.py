from sparsekt.kernels.cpu.buffers import empty, reusing_buffers


def test_room_is_reused_only_once_no_view_of_it_is_left():
    with reusing_buffers():
        first = empty(1000, 300).fill_(1.0)
        place, view = first.data_ptr(), first[5:].numpy()
        del first
        other = empty(1000, 300).fill_(2.0)
        assert (view == 1).all()
        del view
        assert empty(900, 310).data_ptr() == place != other.data_ptr()
