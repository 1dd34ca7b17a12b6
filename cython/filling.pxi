# How a pass treats holes: filled for each component in turn, or once for all.

cdef struct Filling:
    bint needed  # the table has holes
    StandIn* stand_in  # if they are filled once; or NULL
    Precisions precisions  # if not


cdef int plan_filling(Filling* filling, const Source* source, const Model* model, bint may_share,
                      Moments moments, Arena arena) except -1 nogil:
    filling.needed, filling.stand_in = source.has_holes, NULL
    if filling.needed and may_share and can_fill_once(model, moments):
        filling.stand_in = new_stand_in(model, arena)
    elif filling.needed:
        pack_precisions(&filling.precisions, model, arena)
    return 0


cdef bint score_tile(const Model* model, const Filling* filling, Holes* holes, Tile* tile,
                     bint bare) noexcept nogil:
    """Score each row by its observed features, and say whether the tile has holes."""
    if not (filling.needed and find_holes(holes, model.D, tile)):
        score_components(model, 0, model.K, tile)
        return False
    if filling.stand_in != NULL:
        score_filled_once(model, filling.stand_in, holes, tile)
    else:
        score_filled_in_turn(model, &filling.precisions, holes, tile, bare)
    return True
